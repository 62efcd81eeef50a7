"""Change version, its rollback, restart, step down and finalize: one machine with different itineraries.

    preflight -> itinerary -> decide <-> restart | hand_over
                     ^----------'  '-> ending

`decide` is the only place where a roll pauses, turns back or ends, so no member is left half restarted.
Another operation that needs a handover enters at `decide`, and names its own next step as `return_to`.
"""
