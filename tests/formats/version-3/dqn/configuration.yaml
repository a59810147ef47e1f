format_version: 3
algo: dqn
seed: 0
max_steps:
max_opts: 1
max_time:
until_plateau: false
eval_interval: 0
eval_share:
n_episodes_per_eval: 5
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
  buffer_size: 128
  buffer_init_steps: 64
  batch_size: 64
  steps_per_update: 16.0
  updates_per_call: 2
  reward_signal_steps_per_update:
  learning_rate: 0.001
  learning_rate_schedule: linear
  tau: 0.01
  target_update_interval: 1
  n_steps:
  normalize_returns: true
  priority_exponent: 0.5
  save_replay_buffer: true
  double: true
  dueling: true
  exploration_steps: 20000
  final_epsilon: 0.05
  max_grad_norm: 10.0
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
target: CartPole-v1
eval_target:
env_args: {}
wrappers:
frame_stack: 1
environment_parameters: {}
num_envs: 4
opening_moves:
initialize_from:
behaviors: {}
only_named_behaviors: false
worker_timeout: 120.0
