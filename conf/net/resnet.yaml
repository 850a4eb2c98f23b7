kind: resnet
