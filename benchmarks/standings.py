"""The results of a race as Markdown. A row is what `Field.race` gives, with the program's "group" and "limit"."""

from tables import duration, mean_ratio, print_header, print_names, print_row

US = "eqsat"
_NOT_ABOUT_KERNELS = ("small", "algebra")


def speed_up(row, peer=None):
    """Over one peer, or over the fastest. None if either side has no time."""
    theirs = [seconds for label, seconds in row["run"].items() if label != US and peer in (None, label)]
    return min(theirs) / row["run"][US] if theirs and US in row["run"] else None


def speed_ups(rows, peer=None):
    return {name: ratio for name, row in rows.items() if (ratio := speed_up(row, peer))}


def print_heading(results):
    print(f"{results['machine']}\n")
    print_header("Program", "Group", *results["contenders"], "Machine's limit", "Over the best peer", "eqsat's compile")


def print_program(name, row, labels):
    times = (duration(row["run"][label]) if label in row["run"] else "failed" for label in labels)
    bound = max(row["limit"], key=row["limit"].get, default=None)
    limit = f"{duration(row['limit'][bound])} ({bound})" if bound else ""
    ratio = f"{speed_up(row):.2f}x" if speed_up(row) else ""
    print_row(name, row["group"], *times, limit, ratio, duration(row["compile"][US]) if US in row["compile"] else "")


def print_summary(results):
    rows = results["programs"]
    print()
    if speed_ups(rows):
        peers = [label for label in results["contenders"] if label != US]
        _print_speed_ups(rows, peers)
        _print_compile_times(rows, [peer for peer in peers if peer != "NumPy"])
    for name, row in rows.items():
        for label, why in row["failed"].items():
            print(f"- {label} failed on {name}, which no mean with {label} includes: {why}")


def _print_speed_ups(rows, peers):
    best = speed_ups(rows)
    sets = {"the best peer of each program": best}
    sets["the same, without `small` and `algebra`"] = {
        name: ratio for name, ratio in best.items() if rows[name]["group"] not in _NOT_ABOUT_KERNELS
    }
    for name, ratio in best.items():
        sets.setdefault(f"the best peer, in `{rows[name]['group']}`", {})[name] = ratio
    sets |= {peer: speed_ups(rows, peer) for peer in peers}
    print_header("eqsat's speed-up over", "Programs", "Geometric mean", "Worst")
    for title, ratios in sets.items():
        if ratios:
            worst = min(ratios, key=ratios.get)
            print_row(title, len(ratios), mean_ratio(ratios.values()), f"{ratios[worst]:.2f}x ({worst})")
    print()
    print_names("A peer is faster", {name: 1 / ratio for name, ratio in best.items() if ratio < 1})


def _print_compile_times(rows, compilers):
    times = {name: row["compile"] for name, row in rows.items()}
    for peer in compilers:
        ratios = {name: each[US] / each[peer] for name, each in times.items() if {US, peer} <= each.keys()}
        if ratios:
            longer = f"longer on {sum(ratio > 1 for ratio in ratios.values())} of {len(ratios)} programs"
            print(f"- Cold compile time over {peer}'s, geometric mean: {mean_ratio(ratios.values())}; {longer}")
