document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea.code")) {
    event.target.form.requestSubmit(event.target.form.querySelector("button[type=submit]"));
  } else if (event.key === "Enter" && event.target.name === "columns") {
    event.preventDefault();
    event.target.form.requestSubmit(event.target.form.querySelector("button[value=csv]"));
  }
});

// Selects the character that a mistake's "Line 2, column 7" names.
addEventListener("load", () => {
  const box = document.querySelector("textarea.code[aria-invalid=true]");
  const place = box && document.getElementById(`${box.id}_error`).textContent.match(/^Line (\d+), column (\d+)/);
  if (!place) return;
  const lines = box.value.split("\n").slice(0, place[1]);
  // The server counts characters, and a string's length counts an emoji as two.
  lines.push([...lines.pop()].slice(0, place[2] - 1).join(""));
  const start = lines.join("\n").length;
  box.focus();
  box.setSelectionRange(start, start + 1);
});

// The results share one form, so here the question belongs to the button.
document.addEventListener("click", (event) => {
  const question = event.target.closest("button[data-confirm]")?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
