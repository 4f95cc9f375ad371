"""The options of `convert` that only a symbol takes."""

from mx2onnx.families.options import Option

OPTIONS = (
    Option("mean", str, "To subtract from an image's pixels.", "R,G,B"),
    Option("std", str, "To divide them by afterwards.", "R,G,B"),
    Option("bgr", bool, "The model takes blue first, and so do the mean and the std."),
    Option("size", str, "For images, if the model's size is free.", "H,W"),
    Option("resize", str, "How a photo gets its size.", "stretch|crop|pad"),
    Option("filter", str, "What scales a photo, such as bilinear.", "NAME"),
)
