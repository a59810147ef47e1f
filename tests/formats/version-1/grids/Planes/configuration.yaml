format_version: 1
seed: 0
max_steps: 3000
max_opts:
max_time:
eval_interval: 10
n_episodes_per_eval: 10
eval_max_steps: 10000
eval_threshold:
confirm_threshold: false
best_rule: duel
baselines:
reward_window: 50
model_dir:
summary_freq:
checkpoint_interval: 100000
keep_checkpoints: 1
repeatable: false
algo: ppo
hyperparameters:
  gamma: 0.1
  reward_strength: 1.0
  curiosity:
  rnd:
  gail:
  behavioral_cloning:
  buffer_size: 256
  batch_size: 64
  num_epoch: 10
  learning_rate: 0.03
  learning_rate_schedule: linear
  lambd: 0.9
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
  blank_critic: false
network_settings:
  hidden_units: 4
  num_layers: 1
  normalize: true
  style: standard
  activation: tanh
  vis_encode_type: auto
  entity_encode_type: auto
  goal_conditioning_type: hyper
  memory:
  encoders: {}
self_play:
target: grids:Planes
eval_target:
env_args: {}
environment_parameters: {}
num_envs: 8
opening_moves:
initialize_from:
behaviors: {}
only_named_behaviors: false
worker_timeout: 120.0
