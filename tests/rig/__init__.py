"""Made-up logins, loopback mocks of both backends, and throwaway homes for the real CLIs."""
