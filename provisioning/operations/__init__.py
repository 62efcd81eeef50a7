"""An operation's page and routes: pause, resume, cancel and approve."""
