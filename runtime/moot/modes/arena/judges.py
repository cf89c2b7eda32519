"""Choose who judges an implement arena's patches."""

from collections.abc import Iterable, Sequence

from moot_actors.calls.members import Member


def outside_judge(available: Iterable[Member], contestants: Sequence[Member]) -> Member | None:
    """Return the best member that does not compete.

    Work that was all given to local models stays local, and work in the cloud is not judged by a local model,
    which is likely to be the weaker. An agent program cannot be given the judge's tools.
    """
    seated, hosts = {member.id for member in contestants}, {member.host for member in contestants}
    families, all_local = {member.family for member in contestants}, all(each.local for each in contestants)
    eligible = [
        member
        for member in available
        if member.id not in seated and member.local == all_local and not member.command
    ]
    return min(eligible, key=lambda each: (each.host not in hosts, each.family in families), default=None)
