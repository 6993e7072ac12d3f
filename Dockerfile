# A static binary, and the public CAs for checks that call over TLS.
FROM rust:1.95-alpine AS build
RUN apk add --no-cache ca-certificates musl-dev
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin rollgate

FROM scratch
COPY --from=build /source/target/release/rollgate /rollgate
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532
ENTRYPOINT ["/rollgate"]
