# A static binary and nothing else.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin rollgate

FROM scratch
COPY --from=build /source/target/release/rollgate /rollgate
USER 65532:65532
ENTRYPOINT ["/rollgate"]
