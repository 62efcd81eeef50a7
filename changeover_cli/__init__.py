"""The subcommands of `changeover`. This app is above all others, so a command can use any of them."""
