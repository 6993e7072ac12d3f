apiVersion: v2
name: shop
description: An ordinary application, with its Service and route, that the tests release with Helm
version: 1.0.0
