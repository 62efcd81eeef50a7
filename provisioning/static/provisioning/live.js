// A poll morphs the page into the server's answer. What the reader has done to it is first carried into that answer.

const TOKENS = ["csrfmiddlewaretoken", "once"];
// A form's identity -> the names of the fields that the reader has edited.
const edits = new Map();

// With other hidden fields it is another request, and a tick that was given for the old one is not for it.
function identity(form) {
  const hidden = [...form.querySelectorAll("[type=hidden]")].filter(({ name }) => !TOKENS.includes(name));
  return JSON.stringify([form.getAttribute("action"), ...hidden.map(({ name, value }) => [name, value])]);
}

function fieldsOf(form) {
  return [...form.querySelectorAll("input:not([type=hidden]), select, textarea")];
}

function noteEdit({ form, name }) {
  if (form) edits.set(identity(form), new Set(edits.get(identity(form))).add(name));
}

function carryEdits(form, next) {
  const typed = new FormData(form);
  for (const field of fieldsOf(next).filter(({ name }) => edits.get(identity(form))?.has(name))) {
    const values = typed.getAll(field.name);
    if (field.matches("select")) {
      for (const option of field.options) option.defaultSelected = values.includes(option.value);
    } else if (field.matches("[type=checkbox], [type=radio]")) {
      field.defaultChecked = values.includes(field.value);
    } else {
      field.defaultValue = values[0] ?? "";
    }
  }
  // A second click must carry the first one's token, or it would start a second operation.
  if (typed.has("once")) next.querySelector("[name=once]").value = typed.get("once");
}

function carryOver(part, next) {
  const forms = new Map([...part.querySelectorAll("form")].map((form) => [identity(form), form]));
  for (const form of next.querySelectorAll("form")) {
    if (forms.has(identity(form))) carryEdits(forms.get(identity(form)), form);
  }
  const revealed = [...part.querySelectorAll("[data-full][data-revealed]")].map(({ dataset }) => dataset.full);
  for (const secret of next.querySelectorAll("[data-full]")) {
    if (revealed.includes(secret.dataset.full)) revealSecret(secret, true);
  }
}

const isLivePart = (node) => node.id && node.querySelector(":scope > [data-poll]");
const isKept = (node) => node.matches?.("[data-keep]");

Object.assign(Idiomorph.defaults.callbacks, {
  beforeNodeMorphed(node, next) {
    if (isLivePart(node)) carryOver(node, next);
    return !isKept(node);
  },
  afterNodeMorphed: (node) => isLivePart(node) && showNoticesOfChoices(),
  beforeNodeRemoved: (node) => !node.matches?.("[data-refusal]"),
  beforeAttributeUpdated: (name) => !["open", "aria-busy", "aria-invalid"].includes(name),
});

document.addEventListener("input", ({ target }) => noteEdit(target));

// The answer to a refused form holds what was typed and why it was refused. A poll's answer has neither.
if (document.querySelector("[data-after-post]")) {
  for (const form of document.querySelectorAll("form[method=post]")) {
    if (new URL(form.action).pathname === location.pathname) fieldsOf(form).forEach(noteEdit);
  }
  document.querySelectorAll("[role=alert]").forEach((refusal, number) => {
    refusal.id ||= `refusal-${number}`;
    refusal.dataset.refusal = "";
  });
}

// The login has ended or access has gone. The page itself says which, but loading it would drop what is typed.
const isShutOut = ({ target, detail: { xhr } }) =>
  target.matches("[data-poll]") && ([403, 404].includes(xhr.status) || xhr.getResponseHeader("HX-Refresh"));

document.addEventListener("htmx:beforeOnLoad", (event) => {
  if (!isShutOut(event)) return;
  event.preventDefault();
  // Not reload(), which would send a refused form again.
  if (!edits.size) return location.replace(location.pathname + location.search);
  if (document.getElementById("shut-out")) return;
  const textContent = "This page is out of date: your login or your access has ended. Copy what you typed, and reload.";
  const notice = { id: "shut-out", className: "notice warning", role: "status", textContent };
  document.getElementById("content").prepend(Object.assign(document.createElement("div"), notice));
});
