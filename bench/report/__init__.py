"""From results to a conclusion: findings, the paper's claims, and the page that shows them."""
