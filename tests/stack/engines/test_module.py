"""The kernel module's build, and the patch to its kernel."""

from testbed.engines import kernel, module


def test_our_patch_fits_the_kernel():
    assert kernel.get().is_patched


def test_the_module_builds_with_warnings_as_errors(tmp_path):
    """Users' builds do not stop at a warning, because their compiler may know more of them."""
    (tree := tmp_path / "linux").mkdir()
    kernel.run(["tar", "-xf", str(kernel.get().headers)], tree, tmp_path / "log")
    module.compile_into(tmp_path / "built.ko", tree, tmp_path, "ARCH=um", "KCFLAGS=-Werror")
    assert (tmp_path / "built.ko").stat().st_size
