"""Names that are stored in SQL or in a home, and so outlive the code that wrote them."""

import hashlib

import pytest

from insights.profiler import collector
from provisioning.engine import workflows
from provisioning.engine.steps import STEPS
from provisioning.web import api_actions, page_actions

RELEASED_STEPS = """
backup_choose backup_copy backup_end backup_reroute backup_start backup_tidy clone_fill cluster_join
cluster_next_part cluster_shard_collection cluster_switch_balancer copy_in_install copy_in_load
copy_in_ready create_abandon create_elect create_initiate create_install create_login create_ready
create_start create_verify delete_choose_copy delete_close_cluster delete_members delete_open_backup
delete_stop delete_unbacked download_prepare drill_run host_lost index_build index_compare options_apply
options_check options_trial options_undo plan_resize plan_store plan_undo rehearsal_change
rehearsal_restore rehearsal_tidy restore_await_copies restore_await_oplog restore_choose_host
restore_install restore_prepare restore_seed restore_spread roll_await_fcv roll_await_index_builds
roll_await_primary roll_check roll_check_clients roll_decide roll_end roll_install roll_next_hop
roll_prepare_hand_over roll_raise_fcv roll_reroute roll_start roll_step_down roll_stop roll_trial
roll_unbacked roll_verify sandbox_abandon sandbox_await sandbox_drop sandbox_last_backup sandbox_login
sandbox_ready shape_await_capture shape_await_first_primary shape_become_set shape_become_standalone
shape_check shape_discard shape_discard_aside shape_drain shape_end shape_follow_priorities
shape_handed_over shape_initiate shape_launch shape_make_room shape_place shape_put_back shape_reroute
shape_resize_oplog shape_restart shape_seat shape_set_aside shape_sync shape_tell_moved shape_trial
shard_abandon shard_seat shared_adopt
"""


# The migration that gave operations their plans moves them from these to others.
MIGRATED = {"backup_end", "copy_in_install"}


def test_every_released_step_is_still_known_or_is_migrated():
    workflows.load()
    assert set(RELEASED_STEPS.split()) - set(STEPS) == MIGRATED


@pytest.mark.parametrize(
    ("salt", "released"),
    [
        (api_actions.SALT, "1211b74de78f7d3a"),
        (page_actions.SALT, "9818649c97724303"),
        (collector.SALT, "77ea0706654b9d9c"),
    ],
)
def test_salts_of_stored_digests_are_the_released_ones(salt, released):
    """By their digests, since a search and replace of a module's name would change this file too."""
    assert hashlib.sha256(salt.encode()).hexdigest()[:16] == released
