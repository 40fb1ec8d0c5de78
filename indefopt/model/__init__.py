"""What a problem is: matrices, expressions, programs, views and the certificate."""
