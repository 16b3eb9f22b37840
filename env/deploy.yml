# For the tests of deploy/: a current Compose.
name: muster-deploy
channels: [conda-forge, nodefaults]
dependencies:
  - docker-compose=5.5.1
