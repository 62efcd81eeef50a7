// Only the browser knows the reader's time zone.
const localZone = Intl.DateTimeFormat().resolvedOptions().timeZone;
// Swedish writes a time as 2026-03-01 14:05:09.
const localTime = (at) => new Date(at).toLocaleString("sv");

// A form that nobody has typed in yet comes with the present time in UTC.
for (const input of document.querySelectorAll("input[data-now]")) {
  const zone = input.form.elements.time_zone;
  if (input.value === input.defaultValue && zone.value === zone.defaultValue) {
    input.value = localTime(input.dataset.now);
    zone.value = localZone;
  }
}
