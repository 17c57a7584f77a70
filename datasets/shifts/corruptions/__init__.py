"""The 19 corruptions of Hendrycks and Dietterich (2019), a file for each family."""
