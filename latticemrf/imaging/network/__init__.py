"""Convolutional networks that give the image jobs their unary costs."""
