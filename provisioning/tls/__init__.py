"""TLS modes, certificates and allow-lists.

- Every connection to a member is made from its deployment's `Access`: the key, and the CA certificates if the
  stored mode is optional or required. A roll changes the mode one step at a time and stores it afterwards, so
  that way in fits every member.
- Certificates are no part of a spec. Each host writes its members' files at a start, and has running members
  load changed ones.
- Members log in to each other with the key file, and show no client certificate.
- An allow-list is set on each customer's user, by the same pass as other changes to users.
"""
