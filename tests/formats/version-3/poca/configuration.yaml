format_version: 3
algo: poca
seed: 0
max_steps:
max_opts: 1
max_time:
until_plateau: false
eval_interval: 10
eval_share: 0.2
n_episodes_per_eval: 32
eval_max_steps: 10000
eval_threshold:
confirm_threshold: false
best_rule: duel
baselines:
reward_window: 50
model_dir:
summary_freq:
checkpoint_interval: 100000
keep_checkpoints: 5
repeatable: false
hyperparameters:
  gamma: 0.99
  reward_strength: 1.0
  explore_until_paid: true
  curiosity:
  rnd:
  gail:
  behavioral_cloning:
  buffer_size: 128
  batch_size: 64
  num_epoch: 4
  learning_rate: 0.001
  learning_rate_schedule: linear
  lambd: 0.95
  epsilon: 0.2
  epsilon_schedule: constant
  final_epsilon: 0.0
  clip_each_action: false
  beta: 0.005
  beta_schedule: constant
  final_beta: 0.0
  time_horizon:
  shared_critic: false
  max_grad_norm: 0.5
  normalize_returns: true
  blank_critic: true
  target_kl:
  min_entropy: 0.0
network_settings:
  hidden_units: 4
  num_layers: 2
  normalize: true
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
  save_steps: 20000
  team_change: 256
  swap_steps: 2000
  window: 10
  play_against_latest_model_ratio: 0.5
  heuristic_ratio:
  learn_on_all_teams: true
  initial_elo: 1200.0
target: soccer
eval_target:
env_args:
  opponent: agents
wrappers:
frame_stack: 1
environment_parameters: {}
num_envs: 4
opening_moves:
initialize_from:
behaviors: {}
only_named_behaviors: false
worker_timeout: 120.0
