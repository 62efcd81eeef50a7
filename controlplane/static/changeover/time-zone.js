// Only the browser knows the reader's time zone. The server reads it from this cookie: see times/reader.py.
{
  const told = () => document.cookie.match(/(?:^|; )time_zone=([^;]*)/)?.[1] ?? "UTC";
  const before = told();
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "UTC";
  document.cookie = `time_zone=${zone}; path=/; max-age=31536000; samesite=lax`;
  // This page was written in another zone. If cookies are refused, `told` has not changed.
  if (told() !== before && "mayReload" in document.currentScript.dataset) location.reload();
}
