"""The check before training: can this problem be learned?"""
