// A live page that is left open would grow without end.
const MOST_LINES = 1000;

function pointAt(link, position) {
  const url = new URL(link.href);
  url.searchParams.set("before", position);
  link.href = url;
}

document.addEventListener("htmx:afterSettle", () => {
  const log = document.getElementById("log");
  const poll = log?.querySelector("[data-poll]");
  if (!poll) return;
  pointAt(document.getElementById("pause"), poll.dataset.end);
  const lines = log.querySelectorAll(".line");
  if (lines.length <= MOST_LINES) return;
  const last = lines[MOST_LINES - 1];
  while (last.nextSibling) last.nextSibling.remove();
  const older = document.getElementById("older");
  older.hidden = false;
  pointAt(older.querySelector("a"), last.dataset.position);
});
