"""Change version, its rollback, restart, step down and finalize: one machine with different itineraries.

    preflight -> itinerary -> decide <-> restart | hand_over
                     ^----------'  '-> ending

`decide` is the only place where a roll pauses, turns back or ends, so no member is left half restarted.
"""
