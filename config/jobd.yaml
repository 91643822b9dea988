# Runs the shop in examples/. docs/configuration.md describes every key.
name: shop
imports: [shop.jobs]
path: [../examples]
state_dir: ${STATE_DIR:-../.jobd}

queues:
  payments: {}
  default: {max_size: 100000}

supervisors:
  general:
    queue: [payments, default]  # a payment starts before anything that waits in `default`
    processes: 2
    tries: 3
    backoff: [2, 10]
    timeout: 60

environments:
  local: {}
  production:  # needs an absolute STATE_DIR
    general: {processes: 8}
