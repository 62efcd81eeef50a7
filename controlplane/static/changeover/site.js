// Listeners sit on the document, so that they also serve what htmx swaps in later.

async function copy(button, text, select) {
  try {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
  } catch {
    // Browsers give the clipboard only to https and localhost.
    select();
    button.textContent = "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2500);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const input = document.getElementById(button.dataset.copy);
  copy(button, input.value, () => input.select());
});

document.addEventListener("keydown", ({ key, target }) => {
  const menu = key === "Escape" && target.closest(".site-header, .side-bar")?.querySelector(".menu[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

document.addEventListener(
  "submit",
  (event) => {
    const question = event.target.dataset.confirm;
    if (question && !confirm(question)) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

// A live page that has stopped updating must not look current.
document.addEventListener("htmx:afterRequest", (event) => {
  const status = event.detail.xhr.status;
  document.getElementById("out-of-touch").hidden = status > 0 && status < 500;
});

document.addEventListener("DOMContentLoaded", () => {
  document.querySelector("[aria-invalid=true]")?.focus();
});
