format_version: 3
algo: ppo
n_episodes_per_eval: 30
target: CartPole-v1
max_steps: 64
hyperparameters:
  learning_rate: 0.00025380429702774544
  gamma: 0.95
  lambd: 0.9061135631456997
  beta: 7.27377765568191e-05
  epsilon: 0.27378561533972195
  num_epoch: 6
  buffer_size: 4096
  batch_size: 512
