# Build from the project's root: bentoml build -f serving/bentofile.yaml .
service: ovczsl.serving.service:Ovczsl
description: Names what a photo shows as attribute-object pairs, from any words you give.
include:
  - /ovczsl/
  - /pyproject.toml
  - /README.md
  - /LICENSE
exclude:
  - __pycache__/
python:
  requirements_txt: serving/requirements.txt
  # Set this to true to pin every version at build time. That needs the network.
  lock_packages: false
