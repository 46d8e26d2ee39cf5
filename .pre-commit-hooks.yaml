# One process for all files, since call sites in one file are evidence for another.
- id: torchlift-check
  name: torchlift check
  description: Lists old and compile-hostile PyTorch code. Runs none of it.
  entry: torchlift check --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"

- id: torchlift-fix
  name: torchlift fix
  description: Makes the safe fixes to old PyTorch code. Runs none of it.
  entry: torchlift fix --force-exclude
  language: python
  types_or: [python, jupyter]
  require_serial: true
  minimum_pre_commit_version: "2.9.2"
