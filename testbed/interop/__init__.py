"""Other tools' formats: SONiC's tables, `tc` commands and nccl-tests' logs.

`cli` and `api` call `interop.verbs` and `interop.nccl_tests.sweep`.
"""
