// An update from the server leaves alone what the reader has opened or revealed.
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";
Idiomorph.defaults.callbacks.beforeNodeMorphed = (node) => !node.matches?.("[data-keep]");

// Access has gone. The page itself says so better than a view that stands still.
document.addEventListener("htmx:responseError", ({ target, detail }) => {
  if (target.matches("[data-poll]") && [403, 404].includes(detail.xhr.status)) location.reload();
});

function revealUri(shown) {
  const uri = document.getElementById("uri");
  uri.textContent = shown ? uri.dataset.full : uri.dataset.masked;
  document.querySelector("[data-reveal-uri]").textContent = shown ? "Hide password" : "Show password";
}

document.addEventListener("click", ({ target }) => {
  const uri = document.getElementById("uri");
  if (target.matches("[data-reveal-uri]")) revealUri(uri.textContent !== uri.dataset.full);
  if (target.matches("[data-copy-uri]")) {
    copy(target, uri.dataset.full, () => {
      revealUri(true);
      getSelection().selectAllChildren(uri);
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
