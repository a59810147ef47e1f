format_version: 3
algo: muzero
seed: 0
max_steps:
max_opts: 1
max_time:
until_plateau: false
eval_interval: 0
eval_share:
n_episodes_per_eval: 64
eval_max_steps: 10000
eval_threshold:
confirm_threshold: false
best_rule: duel
baselines:
- random
- uct:100
reward_window: 50
model_dir:
summary_freq:
checkpoint_interval: 100000
keep_checkpoints: 5
repeatable: false
hyperparameters:
  simulations: 2
  search: gumbel
  normalization: tree
  gumbel_scale: 1.0
  candidates: 16
  c_scale: 0.5
  c_puct:
  dirichlet_fraction:
  dirichlet_alpha:
  temperature:
  random_moves: 0.05
  gamma: 1.0
  td_steps: 12
  lambd: 0.8
  support_size: 3
  value_bound: 1.0
  value_weight: 2.0
  normalize_returns: false
  steps_per_update: 64
  buffer_size: 1000000
  replay_ratio: 3.0
  priority_exponent: 0.0
  reanalyse: 0.0
  symmetries: true
  batch_size: 32
  optimizer: muon
  learning_rate: 0.01
  learning_rate_schedule: linear
  weight_decay: 0.03
  max_grad_norm: 2.0
  unroll_steps: 3
  consistency_weight: 2.0
network_settings:
  hidden_units: 4
  num_layers: 2
  normalize: false
  normalize_images: false
  layer_norm: false
  style: standard
  activation: relu
  vis_encode_type: auto
  downscale: 1
  entity_encode_type: auto
  goal_conditioning_type: hyper
  memory:
  encoders: {}
self_play:
target: tic-tac-toe
eval_target:
env_args: {}
wrappers:
frame_stack: 1
environment_parameters: {}
num_envs: 4
opening_moves: 4
initialize_from:
behaviors: {}
only_named_behaviors: false
worker_timeout: 120.0
