"""Convert, add, change, remove, resync and resize: each is an agenda of tasks, made from a few shared steps.

    shape_check -> task -> task -> ... -> shape_end
                     '-> that task's undo -> shape_end

`agendas` says which tasks an operation has, and `seating` is the only place that reconfigures the set.
"""
