"""Work in other processes and on other machines. What a worker imports from here needs no JAX."""
