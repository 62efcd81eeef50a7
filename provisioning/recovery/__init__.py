"""Brings back the control plane and its databases after a loss.

- Each start of a member leaves a note in its folder. After a restore of the control plane, unfinished
  operations are cancelled, and each host corrects its rows from those notes before it starts any member. Each
  database's users are corrected from MongoDB's, and accounts from the access record.
- A lost set's files are written in a scratch folder, and renamed into members' folders that are empty. The
  new set's term is 1,000 above the last one known, since drivers refuse a primary that is behind the last
  that they saw.
"""
