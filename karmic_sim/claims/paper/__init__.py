"""The claims of Yan, Koyejo, Zhong and Ravikumar (2018)."""
