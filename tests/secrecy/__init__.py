"""Uses every kind of secret in a real run, and then searches for each.

- The secrets are whatever an encrypted column holds during the run, every setting whose name ends in KEY,
  SECRET, PASSWORD, SALT or TOKEN, the key files, the passwords in URLs, the heartbeat's URL, and a login's
  password and token. A new column or setting fails the test until the run uses it.
- Searched are the logs of the control plane, jobs and members, command lines, every table, every command to
  Redis, mail, PagerDuty events, and the answers to GET on pages and the API. A decoy must be found in each
  kind of place.
"""
