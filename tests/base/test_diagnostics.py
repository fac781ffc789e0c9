from click.testing import CliRunner

from avsr.base import diagnostics
from avsr.cli import main


def test_doctor_reports_ok_absent_and_broken_dependencies(monkeypatch):
    dependencies = [
        diagnostics.Dependency("click", "import click"),
        diagnostics.Dependency("no-such-package", "", "not needed", optional=True),
        diagnostics.Dependency("rich", "raise ImportError('bad symbol')"),
    ]
    monkeypatch.setattr(diagnostics, "DEPENDENCIES", dependencies)
    result = CliRunner().invoke(main, ["doctor"])
    statuses = {line.split()[1]: line.split()[0] for line in result.stdout.splitlines()}
    assert [statuses[dependency.name] for dependency in dependencies] == ["ok", "absent", "broken"]
    assert "ImportError: bad symbol (reinstall" in result.stdout
    assert result.exit_code == 1
