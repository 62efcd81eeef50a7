"""What every workflow uses: members' processes, hosts, loans, jobs, placement and enqueueing."""
