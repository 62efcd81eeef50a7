function revealSecret(secret, shown) {
  secret.toggleAttribute("data-revealed", shown);
  secret.querySelector("code").textContent = shown ? secret.dataset.full : secret.dataset.masked;
  secret.querySelector("[data-reveal-secret]").textContent = shown ? "Hide password" : "Show password";
}

document.addEventListener("click", ({ target }) => {
  const secret = target.closest("[data-full]");
  if (target.matches("[data-reveal-secret]")) revealSecret(secret, !secret.hasAttribute("data-revealed"));
  if (target.matches("[data-copy-secret]")) {
    copy(target, secret.dataset.full, () => {
      revealSecret(secret, true);
      getSelection().selectAllChildren(secret.querySelector("code"));
    });
  }
});

// A version's warning, a plan's price: each shows while its value is chosen.
function showNoticesOfChoices() {
  for (const notice of document.querySelectorAll("[data-for]")) {
    const chosen = document.querySelector(`select[name=${notice.dataset.for}]`)?.value;
    notice.hidden = notice.dataset.value !== chosen;
  }
}

document.addEventListener("change", showNoticesOfChoices);
addEventListener("pageshow", showNoticesOfChoices);

// These buttons wait for the servers' answers, which can take seconds.
document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.matches("[data-slow]")) submitter.ariaBusy = "true";
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[data-slow]")) button.ariaBusy = null;
});
