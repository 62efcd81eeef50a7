"""Copies databases from one deployment to another, and then follows their changes. It uses no ORM.

- Live migrations, imports, version changes by copy, clones to another version and sandboxes' backups all run
  it.
- It replays no update and no command. A change only names a document, which is deleted in the copy and
  inserted as the source has it. So any change can be repeated, and a position can be a cluster time.
  Definitions are read and compared, which 4.4 and 5.0 need anyway.
- It reads with majority read concern and writes with w:majority, so a rollback on either side cannot undo
  what its checkpoint says.
- A document whose unique key is still taken is held, and written again once the changes up to then are
  applied. A fourth refusal is final.
- The comparison reads both sides in natural order, and looks up by key what it could not pair off. A
  difference counts only once the change stream has passed it without a change to that document.
- A copy ends at one moment by reading its last changed documents from a snapshot, so it needs only seconds of
  the source's history.
"""
