format_version: 1
seed: 0
max_steps:
max_opts: 1
max_time:
eval_interval: 0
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
keep_checkpoints: 5
repeatable: false
algo: sac
hyperparameters:
  gamma: 0.99
  reward_strength: 1.0
  curiosity:
  rnd:
  gail:
  behavioral_cloning:
  buffer_size: 128
  buffer_init_steps: 64
  batch_size: 16
  steps_per_update: 16.0
  updates_per_call: 2
  reward_signal_steps_per_update:
  learning_rate: 0.0015
  learning_rate_schedule: constant
  tau: 0.02
  target_update_interval: 1
  n_steps: 1
  priority_exponent: 0.0
  save_replay_buffer: false
  init_entcoef: 0.2
network_settings:
  hidden_units: 4
  num_layers: 1
  normalize: false
  style: standard
  activation: relu
  vis_encode_type: auto
  entity_encode_type: auto
  goal_conditioning_type: hyper
  memory:
    sequence_length: 4
    memory_size: 4
  encoders: {}
self_play:
target: hallway
eval_target:
env_args: {}
environment_parameters: {}
num_envs: 4
opening_moves:
initialize_from:
behaviors: {}
only_named_behaviors: false
worker_timeout: 120.0
