from sandgrade.venues.range.project_copies import keep_bytecode

CACHED = "__pycache__/{}.cpython-313.pyc"


def write(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(file.name)


def test_later_services_get_the_bytecode_of_the_projects_modules_and_nothing_else(tmp_path):
    project, written, layer = tmp_path / "project", tmp_path / "copy/.upper", tmp_path / "bytecode"
    for name in ("team.py", "linked.py", "app/tools.py"):
        write(project / name)
    (project / "app").chmod(0o750)
    kept = [CACHED.format("team"), f"app/{CACHED.format('tools')}"]
    for name in (*kept, "logs/run.jsonl", "coding/helper.py", f"coding/{CACHED.format('helper')}"):
        write(written / name)
    (written / CACHED.format("linked")).symlink_to(written / "logs/run.jsonl")

    keep_bytecode(written, project, layer)

    assert {str(each.relative_to(layer)) for each in layer.rglob("*") if each.is_file()} == set(kept)
    assert {each.name for each in layer.iterdir()} == {"__pycache__", "app"}
    assert (layer / "app").stat().st_mode == (project / "app").stat().st_mode
