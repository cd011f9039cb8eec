# perfeval makes its own output folder and does its own logging.
hydra:
  run:
    dir: .
  sweep:
    dir: outputs/sweeps/${now:%Y-%m-%d_%H-%M-%S}
    subdir: .
  output_subdir: null
  job:
    chdir: false
  help:
    template: |
      perfeval ${hydra.job.config_name} [key=value ...]

      Config groups:
      $APP_CONFIG_GROUPS
      Keys and their defaults:
      $CONFIG
