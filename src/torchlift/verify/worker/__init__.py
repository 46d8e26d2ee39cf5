"""The only code that imports torch.

It runs in the user's interpreter, which need not have torchlift installed and may be Python 3.7 with torch 1.1.
So it imports nothing from the rest of torchlift. The two sides share `protocol`, and nothing else.
"""
