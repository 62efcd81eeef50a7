namespace: changeover
name: mongodb
version: 0.1.0
readme: README.md
authors: [The Changeover project]
description: Databases, users, notification channels and backup policies on a Changeover.
tags: [database, mongodb]
build_ignore: ["*.pyc"]
