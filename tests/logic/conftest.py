import pytest


@pytest.fixture
def save(tmp_path):
    def save(content, name="lab.yaml"):
        file = tmp_path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    return save
