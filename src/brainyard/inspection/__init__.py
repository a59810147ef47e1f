"""Why an agent did what it did: its episodes one by one, and what stands out in them."""
