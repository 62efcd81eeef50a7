function revealSecret(secret, shown) {
  secret.querySelector("code").textContent = shown ? secret.dataset.full : secret.dataset.masked;
  secret.querySelector("[data-reveal-secret]").textContent = shown ? "Hide password" : "Show password";
}

document.addEventListener("click", ({ target }) => {
  const secret = target.closest(".secret");
  if (!secret) return;
  const code = secret.querySelector("code");
  if (target.matches("[data-reveal-secret]")) revealSecret(secret, code.textContent !== secret.dataset.full);
  if (target.matches("[data-copy-secret]")) {
    copy(target, secret.dataset.full, () => {
      revealSecret(secret, true);
      getSelection().selectAllChildren(code);
    });
  }
});
