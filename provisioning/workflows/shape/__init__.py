"""Convert, add, change, remove, move, resync and resize: each is an agenda of tasks, of a few shared steps.

    shape_check -> task -> task -> ... -> shape_end
                     '-> that task's undo -> shape_end

`agendas` says which tasks an operation has, and `seating` is the only place that reconfigures the set.
"""
