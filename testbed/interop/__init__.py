"""Other tools' formats: SONiC's tables, `tc` commands and nccl-tests' logs. The verbs call it."""
